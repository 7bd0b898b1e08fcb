package jsonrpc

import "fmt"

// The error codes of JSON-RPC 2.0, and the first of those it leaves to servers.
const (
	codeParse         = -32700
	codeBadRequest    = -32600
	CodeNoMethod      = -32601
	CodeInvalidParams = -32602
	CodeServer        = -32000
)

// Error is an error as the client receives it.
type Error struct {
	Code    int       `json:"code"`
	Message string    `json:"message"`
	Data    ErrorData `json:"data"`
}

// ErrorData is what a client decides by, as JSON-RPC's own codes say too little.
type ErrorData struct {
	Kind string `json:"kind"`
	Code string `json:"code,omitempty"` // a finer cause
	ID   string `json:"id,omitempty"`   // of a commit whose outcome is unknown
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Invalid returns an error that blames the client's request.
func Invalid(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Data: ErrorData{Kind: "invalid"}}
}
