package jsondoc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// Long is an object that ends in a list which may be very long. encoding/json would
// hold all of its text at once, and twice that as its buffer grows.
type Long[T any] struct {
	// Head gives the fields before the list. There must be at least one.
	Head any
	// Name is the list's, and needs no escapes.
	Name  string
	Items []T
}

// Stream writes it as encoding/json does, but leaves <, > and & as they are.
func (l Long[T]) Stream(w io.Writer) error {
	var piece bytes.Buffer
	enc, out := json.NewEncoder(&piece), bufio.NewWriterSize(w, 64<<10)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(l.Head); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(out, `%s,"%s":[`, bytes.TrimSuffix(piece.Bytes(), []byte("}\n")), l.Name) // Flush has the error
	for i := range l.Items {
		if piece.Reset(); i > 0 {
			piece.WriteByte(',')
		}
		if err := enc.Encode(&l.Items[i]); err != nil {
			return err
		}
		_, _ = out.Write(piece.Bytes()[:piece.Len()-1])
	}
	_, _ = out.WriteString("]}")
	return out.Flush()
}
