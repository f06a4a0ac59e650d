// Package ws is a WebSocket server (RFC 6455) for connections that package http1
// upgrades, with optional compression (RFC 7692).
//
// A [Server] holds the callbacks and settings, and [Server.Serve] fits a route. The
// callbacks get whole, checked messages and run on the connection's loop, so they
// must not block. Pings, fragments and the close handshake need no code.
//
// As in the engine, a [Conn] is for its own loop and a [Ref] for any goroutine. A
// [Prepared] message is framed once for any number of receivers. An idle connection
// holds no goroutine, buffer or compressor.
//
// [ParseHeader], [Header.Append] and [Mask] are the frame codec on its own, for
// either side of a connection.
package ws
