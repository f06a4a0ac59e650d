package restart

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A command is how the first process of a line was started. Each passes it on
// unchanged, so that a script put in the binary's place is run again by the next
// restart, and the arguments that it adds do not pile up. Its fields are part of the
// hand-over's format: see [offer].
type command struct {
	// Path and Dir keep their symbolic links, which a deployment may switch.
	Path, Dir string
	Args      []string
}

func ownCommand() command {
	dir, _ := os.Getwd() // without one, the new process inherits the directory
	return command{Path: ownPath(), Dir: dir, Args: slices.Clone(os.Args)}
}

// ownPath prefers the name that the program was called by, since os.Executable has
// its links resolved.
func ownPath() string {
	name := os.Args[0]
	found, err := exec.LookPath(name)
	running, _ := os.Executable() // without it, the restart fails and says so
	if err == nil && (strings.Contains(name, "/") || isSameFile(found, running)) {
		return absolute(found)
	}
	return running
}

func isSameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// absolute is filepath.Abs without the cleaning of "..", which is wrong after a link.
func absolute(path string) string {
	dir, err := os.Getwd()
	if err != nil || filepath.IsAbs(path) {
		return path
	}
	if !strings.Contains(path, "..") {
		path, _ = filepath.Abs(path) // fails only as Getwd does
		return path
	}
	return dir + string(filepath.Separator) + path
}
