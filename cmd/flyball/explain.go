package main

import "errors"

type explainCmd struct{}

func (*explainCmd) Run() error { return errors.ErrUnsupported }
