// Package crash names the points at which tests kill or stop a process. In a
// build without the hostd_crash tag, nothing in it has any effect.
package crash

// Point is a place on the path of a commit or an election.
type Point string

// The points, in the order a request meets them, and that of an election.
const (
	RequestReceived Point = "request-received"
	BeforeBegin     Point = "before-begin"
	BeforeCommit    Point = "before-commit"
	AfterCommit     Point = "after-commit"
	AfterReply      Point = "after-reply"
	BeforeBroadcast Point = "before-broadcast"
	BeforeTerm      Point = "before-term"
	AfterTerm       Point = "after-term"
)

// Check is a safeguard that tests take out, to show that they would notice.
type Check string

// The safeguards.
const (
	ReceiptCheck Check = "receipt"
	TermCheck    Check = "term"
)
