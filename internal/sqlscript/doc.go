// Package sqlscript runs what the sqlite3 shell runs, such as a migration or the
// output of .dump, as one commit.
//
// A script is read twice. [Read] checks it and copies it to a temporary file, so
// that a slow pipe never holds the writer lock, and bad input never takes it.
// [Script.Run] then goes through the copy a statement at a time.
//
// It runs in the caller's process, on a connection with the shell's defaults: foreign
// keys are off. The script's own transactions become savepoints of the one commit.
package sqlscript
