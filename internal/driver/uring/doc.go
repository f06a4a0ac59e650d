// Package uring is the io_uring driver: the epoll driver of package ready, with a
// ring that makes a batch of its receives or sends in one system call.
//
// No request ever waits in the ring. Each is marked MSG_DONTWAIT, so it has
// completed by the time that io_uring_enter returns. The kernel would finish a
// waiting request on the thread that submitted it, which would tie the loop's
// goroutine to that thread and keep it from waiting in Go's own poller. As it is,
// there is nothing to cancel, the kernel holds no memory between calls, and an idle
// loop is not counted as waiting for a disk.
package uring
