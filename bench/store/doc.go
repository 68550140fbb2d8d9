// Package store measures the column batch, the insert, and what the tables cost beside
// those of the first release.
package store
