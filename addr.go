package eddy

import "github.com/eddy/eddy/internal/sock"

// ParseAddr turns an address as [Engine.Listen] and [Engine.Dial] take it,
// "HOST:PORT" or "unix:PATH", into the network ("tcp" or "unix") and address that
// package net takes. It looks up no names, so it suits checking a flag; its error
// says how to mend the address.
func ParseAddr(addr string) (network, address string, err error) { return sock.ParseAddr(addr) }
