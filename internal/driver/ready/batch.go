//go:build unix

package ready

import "github.com/eddy/eddy/internal/sock"

// MaxBatch is the most transfers in one batch. Together they move at most
// sock.MaxTransfer bytes. The runtime cannot interrupt a batch, so these two bound
// how long the garbage collector waits for a loop.
const MaxBatch = 64

// A Transfer is one receive or send that does not wait.
type Transfer struct {
	FD   int
	Into []byte   // for a receive, or else nil
	From [][]byte // for a send

	// The result, as of sock.Recv or sock.Send.
	N   int
	Err error
}

// A Batcher makes several transfers in one system call.
type Batcher interface {
	// Transfer makes the transfers at the front of batch, usually all of them, and
	// returns how many. It keeps no reference to their memory.
	Transfer(batch []Transfer) int
	Close()
}

// transfer fills in the results of batch.
func (r *reactor) transfer(batch []Transfer) {
	if r.batcher != nil && len(batch) > 1 {
		batch = batch[r.batcher.Transfer(batch):]
	}
	for i := range batch {
		if t := &batch[i]; t.Into != nil {
			t.N, t.Err = sock.Recv(t.FD, t.Into)
		} else {
			t.N, t.Err = sock.SendBuffers(t.FD, t.From)
		}
	}
}
