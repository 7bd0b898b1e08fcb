// Package jobs works queues, and reads them.
//
// A claim is a row: it names its worker, and the version that made it, which
// fences the handler's writes. Safety rests on that alone.
//
// Liveness rests on a lock that each worker holds, and touches while it has jobs.
// Every worker of a queue watches the others that have any (watch.go). It frees
// their jobs at once when the lock goes, and at the lease's end when it is not touched.
//
// A worker follows the log (news.go), and reads its queue only when a commit mentions
// it or a delayed job is due. The end of one job, its handler's ops and the claim of
// the next are one commit (worker.go).
package jobs
