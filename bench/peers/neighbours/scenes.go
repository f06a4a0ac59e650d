package main

import (
	"hash/fnv"
	"math/rand/v2"
	"time"
)

// scenes holds, by name, the functions that start a scene's goroutines and return
// its way of replying. The goroutines last as long as the process.
var scenes = map[string]func() replier{
	"plain":   func() replier { return direct{} },
	"worker":  func() replier { return startWorker() },
	"await":   func() replier { return afterQuery{} },
	"busy":    func() replier { go compute(); return direct{} },
	"garbage": func() replier { go newCache().churn(); return direct{} },
}

// compute never blocks, so it gives up its processor only when the runtime preempts it.
func compute() {
	hash, block := fnv.New64a(), make([]byte, 4<<10)
	for {
		hash.Write(block)
		hash.Sum(block[:0])
	}
}

// These sizes keep about 28 MB alive and replace 1 MB of it in each burst, so that
// even a run of half a second sees several collections.
const (
	cacheEntries = 100_000
	entryBytes   = 256
	burstEntries = 4096
	burstPause   = 5 * time.Millisecond
)

// A cache is a live heap for the collector to mark.
type cache [][]byte

// newCache fills the cache first, so that the heap does not grow during a run.
func newCache() cache {
	c := make(cache, cacheEntries)
	for i := range c {
		c[i] = make([]byte, entryBytes)
	}
	return c
}

func (c cache) churn() {
	for {
		for range burstEntries {
			c[rand.IntN(len(c))] = make([]byte, entryBytes)
		}
		time.Sleep(burstPause)
	}
}
