"""Finding secrets, masking them and sealing them."""
