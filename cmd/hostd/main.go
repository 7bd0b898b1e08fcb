// Command hostd reads, writes and watches a SQLite database that many
// processes share. Run hostd help for its commands.
package main

import (
	"os"

	"github.com/hostd/hostd/internal/cli"
)

func main() { os.Exit(cli.Run(os.Args[1:])) }
