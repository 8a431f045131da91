-- Each is sealed, and shared by the jobs that have the topic `env:` and its name.
CREATE TABLE environments (name TEXT PRIMARY KEY, sealed TEXT NOT NULL);
