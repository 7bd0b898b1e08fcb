// Package cli is the hostd command: flags in, calls to package hostd, output.
// It reaches a database in no other way.
//
// Each command is a method of app, in a file of the command's name, and is listed
// in rootCommand. All of them keep these rules:
//
//   - Check the input before opening the database, so that bad input creates none.
//   - Open it with app.open or app.once. [Run] closes it, and Ctrl-Z pauses it.
//   - Print results through app.out, and remarks to stderr. The output is
//     buffered, so flush it before waiting.
//   - Return an error and never exit: Run chooses the exit code by its kind.
//
// Commands, flags, output and exit codes are covered by the compatibility
// promise. This package's Go names are not.
package cli
