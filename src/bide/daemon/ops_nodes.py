"""Operations on remote nodes."""
