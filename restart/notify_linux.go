package restart

import (
	"fmt"

	"github.com/coreos/go-systemd/v22/daemon"
)

func (p *Process) notifyReady(pid int) {
	p.notify(fmt.Sprintf("MAINPID=%d\n%s", pid, daemon.SdNotifyReady))
}

func (p *Process) notifyRestarting() {
	p.notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
}

func (p *Process) notifyStillReady() { p.notify(daemon.SdNotifyReady) }
func (p *Process) notifyStopping()   { p.notify(daemon.SdNotifyStopping) }

func (p *Process) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		p.config.Logger.Warn("cannot notify systemd", "err", err)
	}
}
