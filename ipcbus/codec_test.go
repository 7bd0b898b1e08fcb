package ipcbus

import (
	"testing"

	"github.com/hostd/hostd/internal/wire/wiretest"
)

func TestTheHandwrittenCodecAgreesWithTheLibrary(t *testing.T) {
	wiretest.Check(t, func() *frame { return &frame{Topic: "t", Body: []byte("b")} })
}
