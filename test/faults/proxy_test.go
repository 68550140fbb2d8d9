//go:build suite

package faults

import (
	"bytes"
	"crypto/rand"
	"errors"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
)

// step is a moment in an insert of flows, as ClickHouse's native protocol shows it.
type step int

const (
	beforeQuery step = iota // the range is declared, and ClickHouse has seen nothing
	midData                 // ClickHouse has half of the block
	beforeData              // the worker has sent the block, and the proxy holds it
	beforeReply             // ClickHouse has stored the block
)

const endOfStream = 5 // the packet that ends the server's reply

var (
	insertsFlows = regexp.MustCompile("INSERT INTO `?weir`?\\.`?flows`? ")
	tokenSetting = []byte("insert_deduplication_token")
)

// trap stops the next insert at a step, until the test lets go.
type trap struct {
	at               step
	reached, release chan struct{}
	done             chan struct{} // the connection is closed
}

// proxy stands between workers and ClickHouse, so that faults need no hook in Weir.
type proxy struct {
	address, server string
	armed           atomic.Pointer[trap]
	inserting       chan struct{} // tells whoever waits of each insert of flows
	spoilTokens     atomic.Bool   // give each insert of flows a token of its own, which is to have none
}

func newProxy(t *testing.T, server string) *proxy {
	p := &proxy{address: weirtest.FreeAddress(t), server: server, inserting: make(chan struct{})}
	listener, err := net.Listen("tcp", p.address)
	if err != nil {
		t.Fatal(err)
	}
	var conns sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		conns.Wait()
	})
	conns.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			conns.Go(func() { p.serve(client) })
		}
	})
	return p
}

// catch waits for an insert to reach a step, and runs fault. The insert's
// connection then breaks; only at beforeData does the block still arrive.
func (p *proxy) catch(t *testing.T, at step, fault func()) {
	t.Helper()
	tr := &trap{at, make(chan struct{}), make(chan struct{}), make(chan struct{})}
	p.armed.Store(tr)
	select {
	case <-tr.reached:
	case <-time.After(weirtest.Timeout):
		t.Fatal("no insert came")
	}
	defer func() {
		close(tr.release)
		<-tr.done
	}()
	fault()
}

// awaitInserts returns as the nth insert of flows from now begins.
func (p *proxy) awaitInserts(t *testing.T, n int) {
	t.Helper()
	for range n {
		select {
		case <-p.inserting:
		case <-time.After(weirtest.Timeout):
			t.Fatal("no insert came")
		}
	}
}

func (tr *trap) spring() {
	close(tr.reached)
	<-tr.release
}

func (p *proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.server)
	if err != nil {
		return
	}
	defer server.Close()
	replies, requests := chunks(server), chunks(client)
	defer drain(client, requests)
	defer drain(server, replies)
	for {
		select {
		case reply, ok := <-replies:
			if _, err := client.Write(reply); err != nil || !ok {
				return
			}
		case request, ok := <-requests:
			if i := bytes.Index(request, tokenSetting); i >= 0 && p.spoilTokens.Load() && insertsFlows.Match(request) {
				copy(request[i+len(tokenSetting)+2:], rand.Text()[:8]) // past the flags and the length
			}
			if insertsFlows.Match(request) {
				select {
				case p.inserting <- struct{}{}:
				default:
				}
				if tr := p.armed.Swap(nil); tr != nil {
					tr.play(request, client, server, requests, replies)
					return
				}
			}
			if _, err := server.Write(request); err != nil || !ok {
				return
			}
		}
	}
}

func (tr *trap) play(query []byte, client, server net.Conn, requests, replies <-chan []byte) {
	defer close(tr.done)
	if tr.at == beforeQuery {
		tr.spring()
		return
	}
	_, _ = server.Write(query)
	// The server answers with the table's columns, and the worker then sends its block.
	var block []byte
	for quiet := (<-chan time.Time)(nil); ; {
		select {
		case reply := <-replies:
			_, _ = client.Write(reply)
			continue
		case data, ok := <-requests:
			if block, quiet = append(block, data...), time.After(300*time.Millisecond); ok {
				continue
			}
		case <-quiet:
		}
		break
	}
	switch tr.at {
	case midData:
		_, _ = server.Write(block[:len(block)/2])
		tr.spring()
	case beforeData:
		tr.spring()
		_ = deliver(block, server, replies)
	default:
		if deliver(block, server, replies) == nil {
			tr.spring()
		}
	}
}

// deliver sends a block and swallows the reply.
func deliver(block []byte, server net.Conn, replies <-chan []byte) error {
	_ = server.SetDeadline(time.Now().Add(time.Minute))
	if _, err := server.Write(block); err != nil {
		return err
	}
	for reply := range replies {
		if reply[len(reply)-1] == endOfStream {
			return nil
		}
	}
	return errors.New("the server closed the connection")
}

func chunks(conn net.Conn) <-chan []byte {
	out := make(chan []byte)
	go func() {
		defer close(out)
		buf := make([]byte, 1<<20)
		for {
			n, err := conn.Read(buf)
			if err != nil {
				return
			}
			out <- bytes.Clone(buf[:n])
		}
	}()
	return out
}

// drain ends the goroutine of chunks.
func drain(conn net.Conn, from <-chan []byte) {
	conn.Close()
	for open := true; open; {
		_, open = <-from
	}
}
