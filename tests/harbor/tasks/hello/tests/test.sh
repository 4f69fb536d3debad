#!/bin/bash
found=$(cat /app/hello.txt)
echo "hello.txt holds: $found"
if [ "$found" = hello ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
