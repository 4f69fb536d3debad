#!/bin/bash
mkdir out
echo 42 | tee out/answer.txt out/scratch.tmp undeclared.txt
