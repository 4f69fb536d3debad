"""Shell for inside a container. It uses little but the shell's own commands, since an image may have no others."""

from vftui.runtimes.execution import foreground

READY = "vftui-ready"
ENV_PREFIX = "VFTUI_ENV_"

# Process 1. It lives until its standard input closes, which also happens when the engine is killed.
# The reading is left to a child, so that `wait` reaps orphans; a child killed from inside is replaced.
KEEP_ALIVE = f"""
[ -d "$1" ] || mkdir -p "$1" || exit
trap '' HUP INT QUIT TERM
echo {READY}
exec 3<&0
while :; do (while read -r _; do :; done; exit 0) <&3 & wait $! && exit 0; done
"""

# Values come in numbered variables: on the client's command line, other users of the host could read them.
# The shell stays as the labelled parent, even of a command that clears its environment.
# The engine closes the output soon after the exit, and a server left in the background would then fail at its next
# log line. So `cat` takes over such a pipe, once the engine has had time to read what the command itself wrote.
RUN = f"""
_n=0
while eval "_v=\\${{{ENV_PREFIX}$_n-}}"; [ -n "$_v" ]; do export "$_v"; unset {ENV_PREFIX}$_n; _n=$((_n + 1)); done
cd "$1" || exit 126
shift
(exec "$@")
_code=$?
for _pipe in /proc/$$/fd/1 /proc/$$/fd/2; do
  [ -p $_pipe ] && [ -r $_pipe ] && for _other in /proc/[0-9]*/fd/[12]; do
    case $_other in /proc/$$/*) continue;; esac
    [ $_other -ef $_pipe ] || continue
    {{ (cd / && sleep 5 && exec cat <&3) > /dev/null 2>&1 & }} 3< $_pipe
    break
  done
done
exit $_code
"""

# Ends the foreground of the command with the label $1. The shell that `exec` started has no parent in the container.
END_FOREGROUND = f"""
label=$1 root=
for folder in /proc/[0-9]*; do
  read -r stat < "$folder/stat" || continue
  set -- ${{stat##*) }}
  [ "$2" = 0 ] && while IFS= read -r line || [ "$line" ]; do
    case $line in *"=$label"*) root=${{folder#/proc/}}; break 2;; esac
  done < "$folder/environ"
done 2>/dev/null
set -- "$root"
{foreground.END_FOREGROUND}
"""

# Stops, then kills, each process with the label $1 in its environment, and their children and sessions.
END_TREE = """
label=$1 found=" " more=1
while [ "$more" ]; do
  more=
  for folder in /proc/[0-9]*; do
    pid=${folder#/proc/} hit=
    case $found in *" $pid "*) continue;; esac
    read -r stat < "$folder/stat" || continue
    set -- ${stat##*) }
    case $found in *" $2 "*|*" $4 "*) hit=1;; esac
    [ "$hit" ] || while IFS= read -r line || [ "$line" ]; do
      case $line in *"=$label"*) hit=1; break;; esac
    done < "$folder/environ"
    [ "$hit" ] && { kill -STOP "$pid"; found="$found$pid " more=1; }
  done
done 2>/dev/null
[ "$found" = " " ] || kill -KILL $found 2>/dev/null
exit 0
"""
