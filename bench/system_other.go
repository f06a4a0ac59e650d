//go:build !linux

package main

import (
	"errors"
	"os/exec"
)

var errNeedsLinux = errors.New("measuring needs Linux, to pin processes and read their CPU time; saved results can be redrawn anywhere")

func usableCPUs() ([]int, error) { return nil, errNeedsLinux }

func startOn(*exec.Cmd, []int) error { return errNeedsLinux }

func describeMachine() setup { return setup{} }
