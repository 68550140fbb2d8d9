//go:build suite

package clickhouse

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ClickHouse/ch-go/proto"
)

// revision is the first of the protocol that has query parameters.
const revision = int(proto.FeatureParameters)

// server puts the native protocol before an engine, since chDB before 26.7 cannot
// listen. Statements, settings, parameters and blocks reach the engine as Weir
// sent them. Queries run one at a time and have no ids.
type server struct {
	hello proto.ServerHello

	mu     sync.Mutex
	engine *engine
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return l
}

// serve starts a server of that version. Config may be empty.
func serve(t *testing.T, l net.Listener, version, config string) {
	s := &server{engine: startEngine(t, version, config), hello: proto.ServerHello{Name: "ClickHouse", Revision: revision, Timezone: "UTC"}}
	blocks, err := s.rows("SELECT version()")
	must(t, err)
	reported, _ := blocks[0].columns[0].decoded.Row(0, false).(string)
	if !strings.HasPrefix(reported, version+".") {
		t.Fatalf("the package for %s holds ClickHouse %s", version, reported)
	}
	_, err = fmt.Sscanf(reported, "%d.%d", &s.hello.Major, &s.hello.Minor)
	must(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() { l.Close(); running.Wait() })
	running.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			running.Go(func() {
				defer conn.Close()
				_ = (&session{server: s, conn: conn, in: newReader(bufio.NewReader(conn))}).run() // its client sees the failure
			})
		}
	})
}

func (s *server) rows(statement string) ([]block, error) {
	native, err := s.engine.run(statement)
	if err != nil {
		return nil, err
	}
	return parseNative(native)
}

// header returns a query's columns, with no rows.
func (s *server) header(query string) (header block, err error) {
	blocks, err := s.rows("DESCRIBE (" + query + "\n)")
	for _, b := range blocks {
		for i := range b.rows {
			header.columns = append(header.columns, rawColumn{name: b.columns[0].decoded.Row(i, false).(string), typ: b.columns[1].decoded.Row(i, false).(string)})
		}
	}
	return header, err
}

// file stores blocks where the engine can read them.
func (s *server) file(blocks []block) (string, error) {
	var native proto.Buffer
	for _, b := range blocks {
		b.encode(&native, false)
	}
	path := filepath.Join(s.engine.dir, "blocks")
	return path, os.WriteFile(path, native.Buf, 0o600)
}

type session struct {
	*server
	conn     net.Conn
	in       *reader
	out      proto.Buffer
	database string
}

func (s *session) flush() error {
	defer s.out.Reset()
	_, err := s.conn.Write(s.out.Buf)
	return err
}

func (s *session) run() error {
	for {
		code, err := s.in.UVarInt()
		if err != nil {
			return err
		}
		switch proto.ClientCode(code) {
		case proto.ClientCodeHello:
			err = s.greet()
		case proto.ClientCodePing:
			proto.ServerCodePong.Encode(&s.out)
		case proto.ClientCodeQuery:
			err = s.query()
		default:
			return nil // a cancellation
		}
		if err := errors.Join(err, s.flush()); err != nil {
			return err
		}
	}
}

func (s *session) greet() error {
	var hello proto.ClientHello
	if err := hello.Decode(s.in.Reader); err != nil {
		return err
	}
	s.database = hello.Database
	s.hello.EncodeAware(&s.out, revision)
	if err := s.flush(); err != nil {
		return err
	}
	_, err := s.in.Str() // the quota key
	return err
}

// receive reads blocks up to the empty one, and the name of the table that they are.
func (s *session) receive() (table string, blocks []block, err error) {
	for {
		_, codeErr := s.in.UVarInt()
		name, nameErr := s.in.Str()
		b, err := s.in.block(true)
		if err := errors.Join(codeErr, nameErr, err); err != nil || len(b.columns) == 0 {
			return table, blocks, err
		}
		if b.rows > 0 {
			table, blocks = name, append(blocks, b)
		}
	}
}

var (
	insertPattern = regexp.MustCompile(`(?s)^INSERT INTO (\S+?) ?\(([^)]*)\) (?:VALUES|FORMAT Native)\s*$`)
	selectPattern = regexp.MustCompile(`^\s*(SELECT|WITH|\()`)
	errorPattern  = regexp.MustCompile(`(?s)^Code: (\d+)\. (.*)`)
)

func (s *session) query() error {
	var q proto.Query
	if err := q.DecodeAware(s.in.Reader, revision); err != nil {
		return err
	}
	table, external, err := s.receive()
	if err != nil {
		return err
	}
	if strings.HasSuffix(q.ID, ":replay") { // a replay's lock is an endless query, which would stop all others
		block{1, []rawColumn{{name: "held", typ: "UInt8", data: []byte{0}}}}.encode(&s.out, true)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	undo, err := s.prepare(q, table, external)
	if err == nil {
		err = s.execute(q.Body)
	}
	for _, statement := range undo {
		_, _ = s.engine.run(statement) // it fails only for a setting that was refused
	}
	if err == nil {
		proto.ServerCodeEndOfStream.Encode(&s.out)
		return nil
	}
	failure := proto.Exception{Code: proto.ErrUnknownException, Name: "DB::Exception", Message: err.Error()}
	if m := errorPattern.FindStringSubmatch(err.Error()); m != nil {
		code, _ := strconv.Atoi(m[1])
		failure.Code, failure.Message = proto.Error(code), m[2]
	}
	proto.ServerCodeException.Encode(&s.out)
	failure.EncodeAware(&s.out, revision)
	return nil
}

// prepare gives the engine's one session a query's surroundings, and returns how to take them away.
func (s *session) prepare(q proto.Query, table string, external []block) (undo []string, err error) {
	var statements, set, unset []string
	if s.database != "" {
		statements = append(statements, "USE "+s.database)
	}
	for _, setting := range q.Settings {
		if setting.Key != "readonly" { // which could not be undone
			set, unset = append(set, fmt.Sprintf("%s = '%s'", setting.Key, setting.Value)), append(unset, setting.Key+" = DEFAULT")
		}
	}
	for _, p := range q.Parameters {
		set = append(set, "param_"+p.Key+" = "+p.Value) // it comes in quotes
	}
	if external != nil {
		path, err := s.file(external)
		if err != nil {
			return nil, err
		}
		statements = append(statements, "SET allow_suspicious_low_cardinality_types = 1",
			fmt.Sprintf("CREATE TEMPORARY TABLE %s ENGINE = Memory AS SELECT * FROM file('%s', Native)", table, path),
			"SET allow_suspicious_low_cardinality_types = DEFAULT")
		undo = append(undo, "DROP TEMPORARY TABLE "+table)
	}
	if set != nil {
		statements = append(statements, "SET "+strings.Join(set, ", "))
	}
	if unset != nil {
		undo = append(undo, "SET "+strings.Join(unset, ", "))
	}
	for i := 0; i < len(statements) && err == nil; i++ {
		_, err = s.engine.run(statements[i])
	}
	return undo, err
}

func (s *session) execute(statement string) error {
	if m := insertPattern.FindStringSubmatch(statement); m != nil {
		return s.insert(m[1], m[2])
	}
	// These builds of chDB never clear a dropped table away, so they would wait for ever.
	blocks, err := s.rows(strings.TrimSuffix(statement, " SYNC"))
	if err == nil && blocks == nil && selectPattern.MatchString(statement) {
		blocks = make([]block, 1)
		blocks[0], err = s.header(statement)
	}
	if err != nil {
		return err
	}
	for _, b := range blocks {
		b.encode(&s.out, true)
	}
	return nil
}

func (s *session) insert(table, columns string) error {
	header, err := s.header("SELECT " + columns + " FROM " + table)
	if err != nil {
		return err
	}
	header.encode(&s.out, true)
	if err := s.flush(); err != nil {
		return err
	}
	_, blocks, err := s.receive()
	if err != nil || blocks == nil {
		return err
	}
	path, err := s.file(blocks)
	if err == nil {
		_, err = s.engine.run(fmt.Sprintf("INSERT INTO %s (%s) FROM INFILE '%s' FORMAT Native", table, columns, path))
	}
	return err
}
