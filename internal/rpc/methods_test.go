package rpc

import (
	"os"
	"regexp"
	"testing"
)

func TestTheRPCReferenceSpecifiesEveryMethod(t *testing.T) {
	page, err := os.ReadFile("../../docs/rpc.md")
	if err != nil {
		t.Fatal(err)
	}
	for method := range methods {
		if !regexp.MustCompile("(?m)^\\|[^|]*`" + method + "`").Match(page) {
			t.Errorf("no table has a row for %s", method)
		}
	}
}
