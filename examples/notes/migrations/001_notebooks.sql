-- +goose Up
CREATE TABLE notebooks(id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE notes(
    id INTEGER PRIMARY KEY,
    notebook INTEGER NOT NULL REFERENCES notebooks ON DELETE CASCADE,
    body TEXT NOT NULL
);
CREATE INDEX notes_by_notebook ON notes(notebook);
