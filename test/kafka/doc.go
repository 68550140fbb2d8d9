// Package kafka tests Weir's ACLs, SASL and topic settings on Apache Kafka.
package kafka
