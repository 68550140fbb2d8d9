// Package worker measures the worker's path from a Kafka record to a finished
// insert block, with and without enrichment.
package worker
