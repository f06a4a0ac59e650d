// Eddy runs the servers and tools that are built on the eddy engine.
// Run "eddy help" for the list.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/eddy/eddy/internal/app/cli"
)

// A command's context ends at the first SIGINT or SIGTERM. Its error decides the
// exit status: see [cli.Report].
type command struct {
	name, summary string
	run           func(ctx context.Context, args []string, stdout, stderr io.Writer) error
}

var commands = []command{
	{"doctor", "say which backends work here, and which limits would hold a server back", runDoctor},
	{"echo", "serve TCP clients by sending back what they send", runEcho},
	{"http", "serve HTTP/1.1 to test clients and load against", runHTTP},
	{"kv", "serve a store of strings over the Redis protocol", runKV},
	{"load", "put a server under load and check every reply", runLoad},
	{"proxy", "forward TCP, or serve SOCKS5 and HTTP CONNECT", runProxy},
	{"push", "send each published message to every subscriber of its topic", runPush},
	{"version", "print the version of this program", runVersion},
}

func main() {
	ctx := cli.SignalContext("eddy", os.Stderr)
	os.Exit(cli.Report("eddy", os.Stderr, run(ctx, os.Args[1:], os.Stdout, os.Stderr)))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if len(args) == 0 {
		return cli.Usagef(`no command given; run "eddy help" for the list`)
	}
	name, args := args[0], args[1:]
	switch name {
	case "help", "-h", "-help", "--help":
		if len(args) > 1 {
			return cli.Usagef(`unexpected argument %q; write "eddy help COMMAND"`, args[1])
		}
		if len(args) == 0 || args[0] == "help" || args[0] == "-h" {
			return printCommands(stdout)
		}
		name, args = args[0], []string{"-h"}
	case "-version", "--version":
		name = "version"
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == name })
	if i < 0 {
		return cli.Usagef(`unknown command %q; run "eddy help" for the list`, name)
	}
	return commands[i].run(ctx, args, stdout, stderr)
}

func printCommands(w io.Writer) error {
	var list strings.Builder
	for _, c := range commands {
		fmt.Fprintf(&list, "  %-9s %s\n", c.name, c.summary)
	}
	_, err := fmt.Fprintf(w, "Usage: eddy COMMAND [flags]\n\nCommands:\n%s\nRun \"eddy help COMMAND\" for a command's flags.\n", &list)
	return err
}
