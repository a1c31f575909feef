package main

import "errors"

type initCmd struct{}

func (*initCmd) Run() error { return errors.ErrUnsupported }
