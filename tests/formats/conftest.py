# The tests here run these folders' scenarios and programs. pytest reads only the nearest list, so it names them all.
collect_ignore = ["1", "first_release", "second_release"]
