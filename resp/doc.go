// Package resp speaks the Redis protocol, versions 2 and 3, for servers, proxies
// and clients.
//
// The codec does no I/O and allocates nothing: [Parser] reads commands as Redis 7.0
// does, [ReplyParser] reads replies, and the Append functions write both.
//
// [Server] is a thin handler over it. It runs pipelined commands in batches, keeps
// slow replies in order ([Await], [Conn.ReserveSlot]), and can hold replies back until a
// log has been synced ([Conn.PlaceBarrier]).
package resp
