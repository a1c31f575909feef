package clients

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/flyball/flyball/internal/rules/config"
)

// A file is the clients file under one policy. The zero value has no clients.
type file struct {
	table
	bound    []terms // They are the table's terms, in the policy's spelling.
	checksum uint64
}

var checksumSeed = maphash.MakeSeed()

// openFile reads the policy's clients file, but does not parse it again if previous holds the same bytes.
func openFile(policy *config.File, previous *file) (*file, error) {
	path := policy.Clients.File
	source, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the clients file %s does not exist: flyball clients add NAME --file %[1]s makes it", path)
	} else if err != nil {
		return nil, err
	}
	defer source.Close()
	if info, err := source.Stat(); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("the clients file %s is not a regular file", path)
	}

	var sum maphash.Hash
	sum.SetSeed(checksumSeed)
	if len(previous.records) > 0 {
		size, err := io.Copy(&sum, source)
		switch {
		case err != nil:
			return nil, err
		case sum.Sum64() == previous.checksum:
			return bind(policy, &previous.table, previous.checksum, nil)
		case size < 16 && isBlank(source):
			return nil, fmt.Errorf("the clients file %s is now empty: to remove every client, write [] in it", path)
		}
		sum.Reset()
	}
	t, err := readTable(path, io.TeeReader(io.NewSectionReader(source, 0, 1<<62), &sum))
	return bind(policy, t, sum.Sum64(), err)
}

func isBlank(short io.ReaderAt) bool {
	content, _ := io.ReadAll(io.NewSectionReader(short, 0, 16))
	return len(bytes.Trim(content, " \t\r\n\ufeff")) == 0
}

// bind adds the problems that t has under policy to those of reading it.
func bind(policy *config.File, t *table, checksum uint64, readErr error) (*file, error) {
	var problems config.Problems
	if readErr != nil && !errors.As(readErr, &problems) {
		return nil, readErr
	}
	bound, more := t.termsUnder(policy)
	problems = append(more, problems...)
	if len(problems) > 0 {
		if len(problems) <= config.MaxProblems {
			slices.SortStableFunc(problems, func(a, b config.Problem) int { return cmp.Compare(a.Line, b.Line) })
		}
		return nil, problems
	}
	return &file{*t, bound, checksum}, nil
}

func (f *file) named(name digest) (Client, bool) {
	i, ok := f.byName[name]
	if !ok {
		return Anonymous, false
	}
	var client Client
	f.read(f.records[i].span, &client)
	return client, true
}

// read sets each field by itself, which is quicker than copying a Client just made.
func (f *file) read(s span, client *Client) {
	bound := &f.bound[s.terms]
	client.Name, client.packed = f.text[s.start:s.attrs], f.text[s.attrs:s.end]
	client.Plan, client.Limits = bound.plan, bound.limits
	client.attrs, client.claims, client.Cycle = nil, nil, 0
	if bound.cycled {
		client.Cycle = config.CycleStart(binary.NativeEndian.Uint64([]byte(f.text[s.end : s.end+cycleBytes])))
	}
}
