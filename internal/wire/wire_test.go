package wire_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wire"
	"github.com/hostd/hostd/internal/wire/wiretest"
)

var hostile = []string{
	"", "\xc1", "\xdd\xff\xff\xff\xff", "\xdf\xff\xff\xff\xff", "\xc6\xff\xff\xff\xff", "\xdb\x7f", "\x80\x80", "\xd4\x00\x00",
	"\x81\xa3ops\xdd\x00\x20\x00\x00" + strings.Repeat("\xc0", 2<<20),
	"\x81\xa1x" + strings.Repeat("\x91", 4<<20) + "\xc0",
}

func TestLengthsAndDepthAreCheckedBeforeDecoding(t *testing.T) {
	for _, data := range hostile {
		if _, err := wire.Decode[protocol.Request]([]byte(data)); err == nil {
			t.Errorf("%.20q was accepted", data)
		}
	}
}

func FuzzWhatDecodesEncodesTheSame(f *testing.F) {
	for _, data := range hostile[:8] {
		f.Add([]byte(data))
	}
	f.Add(wire.Append(nil, &protocol.Request{
		ID: "id", Hash: []byte{1}, Seq: 1 << 40, After: -300, Chosen: true, Fences: []protocol.Fence{{Role: "r", Term: 70000}},
		Ops: []protocol.Op{{Kind: protocol.OpPut, Key: strings.Repeat("k", 300), Value: []byte("{}"), IfVersion: new(int64(0))}},
	}))
	f.Add(wire.Append(nil, commonRequest()))
	f.Fuzz(func(t *testing.T, data []byte) {
		request, err := wire.Decode[protocol.Request](data)
		if err != nil {
			return
		}
		encoded := wire.Append(nil, request)
		again, err := wire.Decode[protocol.Request](encoded)
		if err != nil || !reflect.DeepEqual(wire.Append(nil, again), encoded) {
			t.Fatalf("%+v came back as %+v, %v", request, again, err)
		}
	})
}

func commonRequest() *protocol.Request {
	return &protocol.Request{ID: "id", Hash: []byte{1}, Sender: 1 << 62, Seq: 2, Confirmed: 1, Deadline: -3, Ops: []protocol.Op{
		{Kind: protocol.OpPut, Collection: "c", Key: "k", Value: []byte("{}")},
	}}
}

func TestTheHandwrittenCodecsAgreeWithTheLibrary(t *testing.T) {
	wiretest.Check(t, commonRequest)
	wiretest.Check(t, func() *protocol.Outcomes { return &protocol.Outcomes{{Seq: 1}} })
	wiretest.Check(t, func() *protocol.Announcement { return &protocol.Announcement{Entries: []protocol.Entry{{Version: 1}}} })
}
