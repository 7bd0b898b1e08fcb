//go:build hostd_man

package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra/doc"
)

// With this tag the program only writes its man pages, into the directory that
// is its argument. So the real one contains no Markdown renderer.
func init() {
	root := newApp().rootCommand()
	root.DisableAutoGenTag = true
	if err := doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "hostd", Manual: "hostd manual"}, os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
