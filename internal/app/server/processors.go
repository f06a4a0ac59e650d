package server

import (
	"runtime"

	"github.com/eddy/eddy"
)

// SpareProcessors raises GOMAXPROCS so that n goroutines can be busy beside the loops
// of e. A loop that has to share one of the runtime's processors with such work keeps
// requests waiting for tens of milliseconds. The system shares out the cores much better.
func SpareProcessors(e *eddy.Engine, n int) {
	if want := len(e.Loops()) + n; want > runtime.GOMAXPROCS(0) {
		runtime.GOMAXPROCS(want)
	}
}
