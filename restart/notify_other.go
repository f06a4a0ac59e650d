//go:build !linux

package restart

// Only Linux has systemd, and its library does not build on NetBSD.

func (*Process) notifyReady(int)   {}
func (*Process) notifyRestarting() {}
func (*Process) notifyStillReady() {}
func (*Process) notifyStopping()   {}
