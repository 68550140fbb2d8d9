package clickhouse

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
)

// ErrorCode returns the server's code for err, or 0 if err is not the server's.
func ErrorCode(err error) proto.Error {
	if e, ok := errors.AsType[*clickhousego.Exception](err); ok {
		return proto.Error(e.Code)
	}
	if e, ok := ch.AsException(err); ok {
		return e.Code
	}
	return 0
}

// HasCode returns a test for one of the server's errors.
func HasCode(code proto.Error) func(error) bool {
	return func(err error) bool { return ErrorCode(err) == code }
}

// Codes that ch-go has no name for.
const (
	errViolatedConstraint proto.Error = 469
	errAccessDenied       proto.Error = 497
	errCannotAssignAlter  proto.Error = 517
	errUnknownEnumElement proto.Error = 691
)

var permanentCodes = []proto.Error{
	proto.ErrUnknownDatabase, proto.ErrUnknownTable, proto.ErrNoSuchColumnInTable, proto.ErrThereIsNoColumn,
	proto.ErrNotFoundColumnInBlock, proto.ErrUnknownIdentifier, proto.ErrIllegalColumn, proto.ErrTypeMismatch,
	proto.ErrCannotConvertType, proto.ErrCannotParseText, proto.ErrIllegalTypeOfArgument, proto.ErrIncorrectData,
	proto.ErrSyntaxError, proto.ErrUnknownSetting, proto.ErrUnknownFunction, proto.ErrReadonly,
	proto.ErrFunctionThrowIfValueIsNonZero, errViolatedConstraint, errAccessDenied, errUnknownEnumElement,
}

// Permanent reports whether ClickHouse will refuse the same batch again until
// someone changes a table, a grant or a setting.
func Permanent(err error) bool { return slices.Contains(permanentCodes, ErrorCode(err)) }

// explained is a server's error, as one line.
type explained struct {
	error
	line string
}

func (e explained) Error() string { return e.line }
func (e explained) Unwrap() error { return e.error }

// quotedQuery matches the query that the server repeats after a fault, and the hint that may follow it.
var quotedQuery = regexp.MustCompile(`(?:\.? In| in) scope \(?(?:SELECT|WITH) .*?(\. Maybe you meant.*)?$`)

// Explain shortens an error of the server to one line. It returns others as they are.
func Explain(err error) error {
	if _, done := errors.AsType[explained](err); done {
		return err
	}
	var message string
	if e, ok := errors.AsType[*clickhousego.Exception](err); ok {
		message = e.Message
	} else if e, ok := ch.AsException(err); ok {
		message = strings.TrimPrefix(e.Message, "DB::Exception: ")
	} else {
		return err
	}
	line, _, _ := strings.Cut(message, "\n")
	line, _, _ = strings.Cut(line, " Expected one of:") // a syntax error lists hundreds of words
	line = quotedQuery.ReplaceAllString(line, "$1")
	return explained{err, fmt.Sprintf("ClickHouse error %d: %.600s", ErrorCode(err), line)}
}
