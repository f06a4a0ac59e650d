package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const scrapePeriod = time.Second

// browser uses no proxy, and keeps a connection for each of several searchers.
var browser = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}

// fetch returns the body of a reply with the status 200.
func fetch(ctx context.Context, addr, path string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+path, nil)
	if err != nil {
		return nil, err
	}
	res, err := browser.Do(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", path, res.Status)
	}
	return io.ReadAll(res.Body)
}

// scrape fetches the metrics at admin until stop is called. Like Prometheus, it asks for gzip.
func scrape(ctx context.Context, admin string) (stop func() error) {
	scraping, cancel := context.WithCancel(ctx)
	result := make(chan error)
	go func() {
		var err error
		for err == nil && pause(scraping, scrapePeriod) == nil {
			var text []byte
			if text, err = fetch(ctx, admin, "/metrics"); err == nil && !bytes.Contains(text, []byte("\neddy_")) {
				err = errors.New("the metrics have none of Eddy's")
			}
		}
		result <- err
	}()
	return func() error {
		cancel()
		return <-result
	}
}
