// Package store measures the column batch, the insert, and the tables on disk.
package store
