package wire_test

import (
	"testing"
	"time"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/wire"
)

// These have the fields of the messages but not their methods, so wire leaves them to the library.
type (
	libraryRequest  protocol.Request
	libraryOutcomes protocol.Outcomes
)

// BenchmarkFastCodec encodes and decodes the request and the reply of one put,
// with the handwritten codec and with the library. The two take turns in short
// batches, so that other load on the machine falls on both.
func BenchmarkFastCodec(b *testing.B) {
	b.Run("request", func(b *testing.B) {
		request := commonRequest()
		request.Ops[0].Value = make([]byte, 200)
		compareCodecs(b, request, (*libraryRequest)(request))
	})
	b.Run("reply", func(b *testing.B) {
		reply := &protocol.Outcomes{{Seq: 1000, Version: 100_000}}
		compareCodecs(b, reply, (*libraryOutcomes)(reply))
	})
}

const codecBatch = 1000

func compareCodecs[Fast, Library any](b *testing.B, fast *Fast, library *Library) {
	var fastTime, libraryTime time.Duration
	for b.Loop() {
		fastTime += timeBatch(b, fast)
		libraryTime += timeBatch(b, library)
	}
	b.ReportMetric(0, "ns/op") // it would be that of a batch of each
	b.ReportMetric(float64(fastTime)/float64(b.N*codecBatch), "fast-ns/message")
	b.ReportMetric(float64(libraryTime)/float64(b.N*codecBatch), "library-ns/message")
	b.ReportMetric(allocations(b, fast), "fast-allocs/message")
	b.ReportMetric(allocations(b, library), "library-allocs/message")
}

func timeBatch[T any](b *testing.B, message *T) time.Duration {
	start, buf := time.Now(), make([]byte, 0, 1024)
	for range codecBatch {
		encodeAndDecode(b, buf, message)
	}
	return time.Since(start)
}

func allocations[T any](b *testing.B, message *T) float64 {
	buf := make([]byte, 0, 1024)
	return testing.AllocsPerRun(codecBatch, func() { encodeAndDecode(b, buf, message) })
}

func encodeAndDecode[T any](b *testing.B, buf []byte, message *T) {
	if _, err := wire.Decode[T](wire.Append(buf, message)); err != nil {
		b.Fatal(err)
	}
}
