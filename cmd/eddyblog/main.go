// Eddyblog is a personal microblog with search and a feed, served by the eddy engine.
// Run "eddyblog help" for its commands.
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/eddy/eddy/internal/app/cli"
)

const program = "eddyblog"

// Only serve catches signals. The others may die at any moment, as a change is one
// transaction, and must: Ctrl-C while a post is being typed means "do not post".
var commands = []struct {
	name, operands, summary string
	run                     func(args []string) error
}{
	{"serve", "", "serve the blog to readers", runServe},
	{"post", "[TEXT]", "publish TEXT or standard input, and print the new id", runPost},
	{"edit", "ID [TEXT]", "replace the text of a post", runEdit},
	{"delete", "ID", "remove a post", runDelete},
	{"import", "DIR", "add the posts in a folder of numbered text files", runImport},
	{"export", "DIR", "write every post into such a folder", runExport},
	{"version", "", "print the version of this program", runVersion},
}

func main() { os.Exit(cli.Report(program, os.Stderr, run(os.Args[1:]))) }

func run(args []string) error {
	if len(args) == 0 {
		return cli.Usagef(`no command given; run "eddyblog help" for the list`)
	}
	name, rest := args[0], args[1:]
	if isHelp(name) {
		switch {
		case len(rest) > 1:
			return cli.Usagef(`unexpected argument %q; write "eddyblog help COMMAND"`, rest[1])
		case len(rest) == 0 || isHelp(rest[0]):
			return printOverview()
		}
		name, rest = rest[0], []string{"-h"}
	}
	for _, c := range commands {
		if name == c.name || c.name == "version" && strings.TrimLeft(name, "-") == c.name {
			return c.run(rest)
		}
	}
	return cli.Usagef(`unknown command %q; run "eddyblog help" for the list`, name)
}

func isHelp(arg string) bool { return arg == "-h" || strings.TrimLeft(arg, "-") == "help" }

func printOverview() error {
	text := "Usage: eddyblog COMMAND [flags] [arguments]\n\nCommands:\n"
	for _, c := range commands {
		text += fmt.Sprintf("  %-16s %s\n", c.name+" "+c.operands, c.summary)
	}
	_, err := fmt.Printf("%s\nThe blog is the file %s, or the one named with -db.\nRun \"eddyblog help COMMAND\" for a command's flags.\n", text, defaultDB)
	return err
}

func runVersion(args []string) error {
	if err := cli.Parse(newFlags("version"), "Prints the version of eddyblog and of Go.", args, os.Stdout); err != nil {
		return err
	}
	_, err := fmt.Println(program, cli.Version())
	return err
}

func newFlags(command string) *flag.FlagSet {
	return flag.NewFlagSet(program+" "+command, flag.ContinueOnError)
}
