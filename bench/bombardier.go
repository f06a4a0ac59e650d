package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	// bombardier is the mode of the workloads that the program of that name drives.
	bombardier        = "bombardier"
	bombardierVersion = "v1.2.6"
)

// installBombardier builds it with its own go.mod, and so with its own fasthttp.
func installBombardier(ctx context.Context, binDir string) error {
	cmd := exec.CommandContext(ctx, "go", "install", "github.com/codesenberg/bombardier@"+bombardierVersion)
	cmd.Env = append(cmd.Environ(), "GOBIN="+binDir)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("installing bombardier: %w: %s", err, strings.Join(strings.Fields(string(out)), " "))
	}
	return nil
}

// runBombardier fills in the report of r.
func (g *rig) runBombardier(ctx context.Context, r *run, srv *process) error {
	argv := append(strings.Fields(r.Load), "--latencies", "--print", "result", "--format", "json")
	argv[0] = filepath.Join(g.binDir, bombardier)
	return runForeignClient(ctx, append(argv, plaintextURL(srv)), r, srv, parseBombardier)
}

func parseBombardier(text []byte, into *report) error {
	var out struct {
		Result struct {
			TimeTakenSeconds                               float64
			Req1xx, Req2xx, Req3xx, Req4xx, Req5xx, Others int64
			Errors                                         []struct{ Description string }
			Latency                                        struct {
				Max         float64
				Percentiles map[string]float64
			}
		}
	}
	if err := json.Unmarshal(lastLine(text), &out); err != nil {
		return err
	}
	r := out.Result
	into.Seconds, into.Requests = r.TimeTakenSeconds, r.Req2xx
	into.Latency.P50, into.Latency.P99, into.Latency.Max = r.Latency.Percentiles["50"], r.Latency.Percentiles["99"], r.Latency.Max
	into.Errors.Wrong, into.Errors.Closed = r.Req1xx+r.Req3xx+r.Req4xx+r.Req5xx, r.Others
	if len(r.Errors) > 0 {
		into.Errors.First = r.Errors[0].Description
	} else if into.Errors.Wrong > 0 {
		into.Errors.First = "an error status"
	}
	return nil
}
