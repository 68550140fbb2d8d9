// Package ingest turns the bytes that routers send into typed values: NetFlow,
// IPFIX and sFlow datagrams, BMP messages, MRT dumps and capture files.
package ingest
