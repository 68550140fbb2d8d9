// Package schemas declares every shape that crosses a boundary in Weir: the
// flow record, route updates, Kafka records and ClickHouse tables.
package schemas
