package sqlscript

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hostd/hostd/internal/protocol"
	"github.com/hostd/hostd/internal/sqltext"
)

// maxStatement bounds the text that is in memory at once.
const maxStatement = 128 << 20

// scanner finds the statements in a stream.
type scanner struct {
	in io.Reader
	// text is what has been read and not passed on. It starts on line.
	text  string
	line  int
	ended bool
}

// eachStatement passes visit the statements of a script. An error gets its statement's line.
func eachStatement(in io.Reader, visit func(statement string) error) error {
	s := scanner{in: in, line: 1}
	for {
		statement, line, err := s.next()
		if err == nil && statement != "" {
			err = visit(statement)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		} else if s.ended && s.text == "" {
			return nil
		}
	}
}

// next returns "" for a stretch of text that has no statement.
func (s *scanner) next() (statement string, line int, err error) {
	for {
		start := sqltext.Start(s.text)
		line = s.line + strings.Count(s.text[:start], "\n")
		var rest string
		var closed bool
		switch first := s.text[start:]; {
		case strings.HasPrefix(first, "."):
			command, _, _ := strings.Cut(first, "\n")
			return "", line, protocol.Errorf(protocol.Invalid, "%.40q is a command of the sqlite3 shell, not SQL: take it out", strings.TrimSpace(command))
		case strings.HasPrefix(first, "#"): // a comment to the shell
			statement = ""
			_, rest, closed = strings.Cut(first, "\n")
		default:
			statement, rest, closed = sqltext.Cut(first)
		}
		if s.ended && !closed && hidesLines(s.text[:start]+s.text[start+len(statement):]) {
			return "", line, protocol.Errorf(protocol.Invalid, "lines end with a carriage return alone, so a comment would hide all that follows it: save the script with LF or CRLF")
		} else if closed || s.ended {
			s.line += strings.Count(s.text[:len(s.text)-len(rest)], "\n")
			s.text = rest
			return strings.ReplaceAll(statement, "\r\n", "\n"), line, nil
		}
		if err := s.readMore(); err != nil {
			return "", line, err
		}
	}
}

// hidesLines reports whether the comments around a script's last statement run over lines that
// SQLite does not take for such.
func hidesLines(comments string) bool {
	_, comment, _ := strings.Cut(comments, "--")
	comment, _, _ = strings.Cut(comment, "\n")
	return strings.Contains(strings.TrimSpace(comment), "\r")
}

// readMore doubles the text, so that a long statement is not scanned again and again.
func (s *scanner) readMore() error {
	if len(s.text) >= maxStatement {
		return protocol.Errorf(protocol.Invalid, "the statement is past the limit of 128 MiB: is a quote or a semicolon missing?")
	}
	size := min(max(64<<10, len(s.text)), maxStatement-len(s.text))
	var grown strings.Builder
	grown.Grow(len(s.text) + size)
	grown.WriteString(s.text)
	_, err := io.CopyN(&grown, s.in, int64(size))
	if s.ended = errors.Is(err, io.EOF); err != nil && !s.ended {
		return err
	}
	if strings.ContainsRune(grown.String()[len(s.text):], 0) {
		return protocol.Errorf(protocol.Invalid, "a NUL byte follows: a script is text, in UTF-8 or with a byte-order mark")
	}
	s.text = grown.String()
	return nil
}
