package restart

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// writePIDFile replaces path, unless it is empty, so that a reader sees one whole id.
func writePIDFile(path string, pid int) error {
	if path == "" {
		return nil
	}
	// A rename would replace /dev/null as readily as a file.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("the pidfile %s exists and is not a regular file; choose another path", path)
	}
	dir, name := filepath.Split(path)
	temp, err := os.CreateTemp(dir, "."+name+"-*")
	if err == nil {
		_, err = temp.WriteString(pidLine(pid))
		if err = cmp.Or(err, temp.Chmod(0o644), temp.Close()); err == nil {
			err = os.Rename(temp.Name(), path)
		}
		if err != nil {
			_ = os.Remove(temp.Name()) // the first failure is the one to report
		}
	}
	if err != nil {
		return fmt.Errorf("write the pidfile %s: %w; its directory must exist and be writable", path, err)
	}
	return nil
}

// removePIDFile removes path if it names this process.
func removePIDFile(path string) {
	own := pidLine(os.Getpid())
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(own)) {
		return
	}
	if text, _ := os.ReadFile(path); string(text) == own {
		_ = os.Remove(path) // the next start replaces a file that is left
	}
}

func pidLine(pid int) string { return strconv.Itoa(pid) + "\n" }
