// Package soak keeps echo servers busy with unruly clients over a lossy link. Run it
// with "bash .ci/full soak", which makes the network namespaces that it needs.
package soak
