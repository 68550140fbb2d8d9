package ingest

import (
	"cmp"
	"io"

	"github.com/weirflow/weir/ingest/internal/mrt"
	"github.com/weirflow/weir/schemas"
)

// IsMRT reports whether r starts like an MRT file of routes: plain, gzip or
// bzip2. It consumes some of r, up to a megabyte for bzip2.
func IsMRT(r io.Reader) bool {
	_, err := mrt.Open(r)
	return err == nil
}

// ReadMRT turns an MRT file into records of kind BMPTable for
// schemas.MRTRouter. Each file needs a session number of its own, such as the present
// time. The records take the time at, or the file's own times if at is zero.
//
// A damaged file gives what it holds, then an error that names the place. A file
// that gives no route ends in an error that names the cause.
func ReadMRT(r io.Reader, session uint64, at schemas.Timestamp, emit func(*schemas.BMPRecord) error) error {
	in, err := mrt.Open(r)
	if err != nil {
		return err
	}
	var sequence uint64
	var check mrt.RouteCheck
	err = mrt.Batches(in, func(t schemas.Timestamp, batch []byte) error {
		check.Add(batch)
		record := &schemas.BMPRecord{
			Time: cmp.Or(at, t), Kind: schemas.BMPTable, Session: session, Sequence: sequence, Payload: batch,
		}
		sequence++
		return emit(record)
	})
	return cmp.Or(err, check.Err())
}

// ParseMRT emits the updates in the payload of a BMPTable record, and says of
// each whether it is part of a table dump. An update and its Routes are valid
// only during the call. It returns an error for each MRT record that it skipped
// in whole or in part.
func ParseMRT(t schemas.Timestamp, payload []byte, emit func(u *schemas.RouteUpdate, dump bool)) (skipped []error) {
	return mrt.Parse(t, payload, emit)
}
