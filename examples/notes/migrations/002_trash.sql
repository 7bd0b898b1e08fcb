-- +goose Up
CREATE TABLE trash(body TEXT NOT NULL);

-- +goose StatementBegin
CREATE TRIGGER keep_deleted AFTER DELETE ON notes BEGIN
    INSERT INTO trash VALUES(old.body);
END;
-- +goose StatementEnd
