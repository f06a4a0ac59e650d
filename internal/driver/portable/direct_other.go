//go:build !unix

package portable

// A directWriter sends nothing here, as a socket has no write that cannot block.
type directWriter struct{}

func (*directWriter) write(*stream, [][]byte) (int, error) { return 0, nil }
