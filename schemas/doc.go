// Package schemas declares the types that cross package boundaries in Weir: the
// flow record, route updates, Kafka records and ClickHouse tables.
package schemas
