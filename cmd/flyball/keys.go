package main

import "errors"

type keysCmd struct{}

func (*keysCmd) Run() error { return errors.ErrUnsupported }
