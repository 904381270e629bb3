"""What tools leave in a project, by name. Each path starts with a slash, at the project's root."""

from typing import Literal

from sandhost.library.path import glob

# "generated" is never a person's work. "built" is not, if git ignores it. A "leftover" is hardly ever missed.
Kind = Literal["generated", "built", "leftover"]

_PATTERNS: dict[Kind, tuple[str, ...]] = {
    "generated": (
        "{node_modules,bower_components,__pycache__,.cache,.venv,.tox,.nox,.eggs,*.egg-info,.hypothesis}/**",
        "{.*_cache,.*-cache,.*cache,.next,.nuxt,.svelte-kit,.angular,.turbo,.vite,.output,.docusaurus,.nyc_output}/**",
        "{.terraform,.serverless,.dart_tool,.stack-work,.build,.expo,DerivedData,CMakeFiles,htmlcov,__MACOSX}/**",
        "{*.py[co],.DS_Store,Thumbs.db,*.tsbuildinfo,*.pid,*.sock,.coverage,.coverage.*}",
        ".git/**/*.lock",
    ),
    "built": (
        "{build,_build,builddir,dist,out,target,obj,Debug,Release,coverage,cover,generated,gen,venv,vendor,deps}/**",
        "{Pods,.gradle,_site,cdk.out,.vs,cmake-build-*,bazel-*,zig-out,zig-cache,dist-newstyle,*.dSYM,*.dist-info}/**",
        "{storybook-static,playwright-report,test-results,bundle,typings,esm,cjs,umd,es20??,.pnpm-store}/**",
        "{.astro,.cxx,.kotlin,.bloop,.metals,.bsp,.swc,.nx,.elixir_ls,.cpcache,.shadow-cljs,.godot,.pio,.aws-sam}/**",
        "{elm-stuff,TestResults,jspm_packages,.externalNativeBuild,_opam,.lake,.deps,.libs,.vitest}/**",
        "{*.bbl,*.blg,*.fls,*.fdb_latexmk,*.synctex.gz,*.lof,*.lot,*.nav,*.snm,*.profraw,*.rlib,*.pyd,*.nupkg}",
        "{*.o,*.so,*.so.*,*.lo,*.la,*.class,*.exe,*.dll,*.dylib,*.gcda,*.gcno,*.gcov,*.beam,*.hi,*.elc,*.wasm,*.whl}",
        "{*.min.js,*.pb.go,*_pb2.py,*.aux,*.toc,*.lcov,CMakeCache.txt}",
    ),
    "leftover": (
        "{tmp,.tmp,temp,cache,log,logs,env,bin,builds,site,distribution,.ipynb_checkpoints,.vercel,.netlify}/**",
        "{build,dist,out,tmp,temp,venv,.venv,coverage}[-_.]*/**",
        "*[-_.]{build,dist,out,tmp,temp,cache,venv,static,egg}/**",
        "{*.log,*.log.*,*.a,*.d,*.obj,*.pdb,*.prof,core,*.orig,*.rej,*.map,*.tgz,*.[jw]ar,*.test,*.snap,junit*.xml,*.sw[op],*~}",
        "{package-lock.json,yarn.lock,pnpm-lock.yaml,bun.lock*,Cargo.lock,poetry.lock,uv.lock,Gemfile.lock}",
    ),
}


def kind_of(path: str) -> Kind | None:
    return next((kind for kind, patterns in _PATTERNS.items() if glob(patterns, path)), None)
